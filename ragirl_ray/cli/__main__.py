from ragirl_ray.cli import main

main()
