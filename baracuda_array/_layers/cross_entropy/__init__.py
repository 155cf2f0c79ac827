"""The cross entropy of logits."""
