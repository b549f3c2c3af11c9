"""Encodings that the compiler, the model and the hardware share. No arithmetic lives here."""
