"""feedline.huggingface, with real transformers and accelerate."""
