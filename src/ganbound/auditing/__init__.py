"""The steps of `audit`, in order: `plan`, `measurement`, `ranking`, `image_scores`, `results`."""
