# Settings that never overwrite a strategy or a replica count that stands in Git; see docs/gitops.md.
explicitStrategy: keep
