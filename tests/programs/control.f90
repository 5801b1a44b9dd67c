! As control.c, through the module mpi and then through mpi_f08.
subroutine meet(times)
  use mpi
  integer :: times, turn, error
  do turn = 1, times
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
end subroutine

subroutine skip_two()
  use mpi
  call MPI_Pcontrol(0)
  call meet(2)
  call MPI_Pcontrol(1)
end subroutine

program control
  use mpi_f08
  call MPI_Init()
  call meet(1)
  call skip_two()
  call meet(4)
  call MPI_Pcontrol(0)
  call meet(8)
  call MPI_Finalize()
end program
