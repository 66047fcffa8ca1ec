"""Small tools that every layer uses. They import nothing else of ours."""
