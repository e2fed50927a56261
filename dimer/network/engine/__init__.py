"""Running a graph: in NumPy, on a PyTorch device, and on several threads."""
