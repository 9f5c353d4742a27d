# ray up cluster/aws.yaml, from the checkout, after: python -m build --wheel
# Give both node types an instance profile that can read and write the run folder's bucket.
cluster_name: ragirl
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: ragirl

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # it runs the driver and no work
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: c6i.4xlarge
      InstanceMarketOptions: {MarketType: spot} # work on a node that is taken back is done again
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}

file_mounts:
  /tmp/ragirl/dist: dist
  /tmp/ragirl/constraints.txt: constraints.txt

# Without these, Ray's defaults would install a nightly build.
setup_commands:
  - pip install --constraint /tmp/ragirl/constraints.txt "$(ls /tmp/ragirl/dist/*.whl)[sp500]"
head_setup_commands:
  - pip install --constraint /tmp/ragirl/constraints.txt boto3

# The dashboard stays on the head's loopback: reach it with `ray dashboard cluster/aws.yaml`.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1
    --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_idle_worker_killing_time_threshold_ms=600000
    ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
