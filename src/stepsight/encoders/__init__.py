"""Frozen models: picture and text embeddings, captions and sentence embeddings."""

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_CAPTIONER = "HuggingFaceTB/SmolVLM-256M-Instruct"
DEFAULT_PHRASE_ENCODER = "distilbert/distilbert-base-uncased"
DEFAULT_SENTENCE_ENCODER = "sentence-transformers/all-mpnet-base-v2"
