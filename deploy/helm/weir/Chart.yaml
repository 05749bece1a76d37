apiVersion: v2
name: weir
description: A distributed SQL engine for Delta Lake
type: application
version: 0.1.0
appVersion: 0.1.0
