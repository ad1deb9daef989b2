"""All wording, pages, charts and tables, built from results and their reason codes."""
