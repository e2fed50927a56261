"""What `extract` finds: `Result` in result.py, over one module of functions for each job."""
