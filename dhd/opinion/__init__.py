"""What each target image's class probably is. Tensors in, tensors out."""
