"""The pages of the map, and how it is drawn. Being views, they may read `metrics`."""
