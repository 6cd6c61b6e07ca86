"""These modules run a study's plan as Ray Tune trials."""
