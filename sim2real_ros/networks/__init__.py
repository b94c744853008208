"""The torch modules that get exported. Running the pipeline does not import them."""
