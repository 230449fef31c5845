"""Reading an OpenAPI document as tools. Nothing that a document refers to is ever fetched."""
