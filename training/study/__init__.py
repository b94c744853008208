"""Both papers' protocol: train each translator, translate, fine-tune a depth model on the result, and test it."""
