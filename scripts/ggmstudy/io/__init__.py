"""Read and write files and tables. No module here imports pandas, so planning starts quickly."""
