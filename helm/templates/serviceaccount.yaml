# It has no rights, and no pod is given its token.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "tilewright.metadata" (list . "" "") | nindent 2 }}
automountServiceAccountToken: false
