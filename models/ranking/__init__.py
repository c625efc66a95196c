"""The `RankingPipeline`, exposure caps, model selection and evaluation."""
