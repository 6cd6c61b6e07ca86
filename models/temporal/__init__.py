"""These models learn how language changes over time: DRLM, DWE, DT and Forecast.

Their baselines are in `models.lstm` and `models.lstm_time`.
"""
