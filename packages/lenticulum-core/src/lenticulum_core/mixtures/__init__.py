"""Operations on mixtures, and factors that are a choice between others."""
