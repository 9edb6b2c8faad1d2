"""Windows, clips and folds cut from a corpus."""
