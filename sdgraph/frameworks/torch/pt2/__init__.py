"""The format `pt2`: the archives that `torch.export.save` writes."""
