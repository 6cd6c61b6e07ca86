"""The yardstick replays whole studies on a response surface that is fitted to recorded runs."""
