"""The formats of files. Each module has an ``Exporter`` and a ``Join``; ``registry`` lists them."""
