"""Results in words and files: sentences, the answer, exports and the page."""
