"""The experiments of Sui, Gotovos, Burdick and Krause, "Safe Exploration for Optimization with Gaussian Processes"."""
