apiVersion: v1
kind: Service
metadata:
  name: scorewatch
  labels:
    app.kubernetes.io/name: scorewatch
spec:
  selector:
    app.kubernetes.io/name: scorewatch
  ports:
    - name: http
      port: 8790
      targetPort: http
