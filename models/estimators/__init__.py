"""An estimator is fitted in one go, unlike a network: the n-gram model and the classifiers."""
