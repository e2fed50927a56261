"""The three searches, each behind one `solve`. `blocks.solve_block` chooses among them.

- `local`: sequential linear programming from several starts, against fixed baselines.
- `sampled`: against shuffles, rank the gates by trying them, and confirm a feature on others.
- `layerwise`: one LP for each layer, from the top down.
"""
