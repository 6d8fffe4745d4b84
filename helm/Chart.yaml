apiVersion: v2
name: tilewright
description: A shared Tilewright cluster, with its coordinator, PostgreSQL, Ray head and worker pools.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
keywords: [autotuning, kernels, gpu, tpu, ray]
