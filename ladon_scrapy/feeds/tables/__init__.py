"""Feeds in database tables. Each database's module has a ``Dialect``; ``registry`` lists them."""
