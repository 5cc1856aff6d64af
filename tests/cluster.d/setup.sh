# Makes the cluster of tests/cluster, in the current folder.

# serve NAME COMMAND...
serve() { { "${@:2}" || echo "$1" >>ended; } &>"$1.log" & }

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 600))
  until "${@:2}" &>await.log; do
    [ ! -e ended ] || { echo "$(<ended) has ended."; return 1; }
    ((SECONDS < deadline)) || { echo "Gave up waiting until $1."; return 1; }
    sleep 3
  done
  echo "At $SECONDS s, $1."
}

# The workload's program has no frame pointers, and only its user can read it.
make_workload_image() {
  mkdir -p root/{app,bin}
  gcc -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -o root/app/calls "$tests/workloads/calls.c"
  ldd root/app/calls | grep -o '/\S*' | xargs cp --parents -t root
  cp /bin/busybox root/bin
  chmod 700 root/app/calls
  tar -cf layer.tar -C root --owner=1000 --group=1000 .
  jq -n --arg layer "sha256:$(sha256sum layer.tar | cut -c-64)" --arg architecture "$(dpkg --print-architecture)" \
    '{os: "linux", $architecture, config: {Cmd: ["/bin/busybox", "sleep", "1d"]}, rootfs: {type: "layers", diff_ids: [$layer]}}' >config.json
  jq -n '[{Config: "config.json", RepoTags: ["localhost/workload:1"], Layers: ["layer.tar"]}]' >manifest.json
  tar -cf workload.tar manifest.json config.json layer.tar
}

# kubeconfig ADDRESS
kubeconfig() {
  jq -n --arg server "https://$1:6443" '{apiVersion: "v1", kind: "Config", "current-context": "test",
    contexts: [{name: "test", context: {cluster: "test", user: "admin"}}], users: [{name: "admin", user: {token: "admin"}}],
    clusters: [{name: "test", cluster: {$server, "certificate-authority": "certificate.pem"}}]}'
}

start_cluster() {
  ip link set lo up
  # One key serves every part. QEMU shows the guest this loopback as 10.0.2.2.
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1,IP:10.0.2.2 \
    -keyout key.pem -out certificate.pem 2>/dev/null
  echo admin,admin,admin,system:masters >tokens.csv
  kubeconfig 127.0.0.1 >kubeconfig
  kubeconfig 10.0.2.2 >node.kubeconfig
  export KUBECONFIG=$PWD/kubeconfig

  # The API server reaches the kubelet at the node's address, and this script reaches Prometheus.
  ip route add local 10.0.2.15 dev lo src 127.0.0.1 table local
  GUEST_NIC=user,model=virtio,hostfwd=tcp:10.0.2.15:10250-:10250,hostfwd=tcp:127.0.0.1:9090-:9090 GUEST_THREADS=single \
    serve node "$tests/guest" "$kernel" "${tests@Q}/cluster.d/node ${dist@Q}/*amd64.oci.tar workload.tar"

  serve etcd etcd --unsafe-no-fsync
  await 'etcd is ready' curl -fsS localhost:2379/health
  serve apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 10.0.2.2 \
    --tls-cert-file certificate.pem --tls-private-key-file key.pem --token-auth-file tokens.csv --service-cluster-ip-range 10.2.0.0/24 \
    --service-account-issuer test --service-account-key-file certificate.pem --service-account-signing-key-file key.pem \
    --kubelet-preferred-address-types InternalIP --allow-privileged=false --watch-cache=false --disable-admission-plugins TaintNodesByCondition
  await 'the API server is ready' kubectl get --raw /readyz
  local options=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0)
  serve controllers kube-controller-manager "${options[@]}" --controllers daemonset,serviceaccount
  serve scheduler kube-scheduler "${options[@]}"
}
