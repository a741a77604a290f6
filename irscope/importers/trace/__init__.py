"""Logs of `--trace_execution`: lines, then the values behind them, then what the HAL did."""
