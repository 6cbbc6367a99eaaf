"""The process under the product: it runs and times workloads."""
