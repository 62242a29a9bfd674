"""From results to cells, marks, Markdown, LaTeX and figures. Nothing here needs torch."""
