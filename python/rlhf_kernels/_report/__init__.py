"""From rollout files to one page: survey, then findings, then charts and the page."""
