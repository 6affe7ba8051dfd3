"""The Windowizer and the normalisers."""
