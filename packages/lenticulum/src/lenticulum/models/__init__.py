"""Ready models, built from the public API alone."""

from lenticulum.models.ratings.rating import Chances, Ratings, Standing, rate, rate_ranked

__all__ = ["Chances", "Ratings", "Standing", "rate", "rate_ranked"]
