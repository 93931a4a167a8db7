"""Can a text be told from a person's?"""
