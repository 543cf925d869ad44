"""Recording a study's sessions through a page in the local browser."""
