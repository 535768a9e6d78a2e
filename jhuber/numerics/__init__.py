"""Array and control-flow parts that compile well on both CPU and GPU."""
