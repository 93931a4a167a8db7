"""Fresh claims from fact-checkers' ClaimReview records."""
