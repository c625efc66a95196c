"""What runs a task: cache keys, the cache, releases, processes and the cluster."""
