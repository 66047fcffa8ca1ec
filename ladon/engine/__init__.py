"""The frontier, the stage executor and the run lifecycle, which every interface shares."""
