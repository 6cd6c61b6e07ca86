"""These modules write a trained model in the forms that other libraries load."""
