"""The four experiments of Ng and Russell (2000). Each is a function of a seed."""
