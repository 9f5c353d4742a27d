"""The four experiments of Ng and Russell (2000)."""
