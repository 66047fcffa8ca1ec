"""Ready parts for the commonest jobs of an adapter."""
