"""Pure NumPy functions of irregularly sampled time series: sampling rate, gaps, resampling and noise."""
