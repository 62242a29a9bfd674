"""What the report shows, worked out part by part. `pages/report/` lays it out."""
