"""The dialect `aten`: the operators of torch.export programs."""
